// The roofline and the annotated source.

const PREFIXES = [[1e15, "P"], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]];
const rate = (unit) => (value) => withUnit(value, PREFIXES.map(([size, prefix]) => [size, prefix + unit]));
const flopRate = rate("FLOP/s");
const byteRate = rate("B/s");

function rooflineChart({ bandwidth, peaks, kernels }) {
  const points = kernels.filter((row) => row.flops_per_byte > 0 && row.flops_per_second > 0);
  if (!points.length) return note("A roofline needs operations and bytes together: record with --pmc-preset roofline.");
  const roofs = new Map();
  for (const [kind, peak] of peaks) roofs.set(peak, [...(roofs.get(peak) ?? []), kind]);
  const ridges = bandwidth ? [...roofs.keys()].map((peak) => peak / bandwidth) : [];
  const logRange = (values, margin) => [Math.log10(smallest(values)) - margin, Math.log10(largest(values)) + margin];
  const xRange = logRange([...points.map((row) => row.flops_per_byte), ...ridges, 1], 0.8);
  const [left, right] = xRange.map((power) => 10 ** power);
  const yRange = logRange([...points.map((row) => row.flops_per_second), ...roofs.keys(), ...(bandwidth ? [bandwidth] : [])], 0.4);
  const line = (x, y, width) => ({ mode: "lines", hoverinfo: "skip", x, y, line: { color: COLOURS.faint, width } });
  const caption = (x, y, text, xanchor) =>
    ({ x: Math.log10(x), y: Math.log10(y), text: plain(text), xanchor, yanchor: "bottom", showarrow: false, font: { size: 11 } });
  const lines = [...roofs.keys()].map((peak) => line([bandwidth ? peak / bandwidth : left, right], [peak, peak], 1));
  const annotations = [...roofs].map(([peak, kinds]) => caption(right, peak, `${kinds.join(", ")}: ${flopRate(peak)}`, "right"));
  if (bandwidth) {
    const end = ridges.length ? largest(ridges) : right;
    lines.push(line([left, end], [left * bandwidth, end * bandwidth], 1.6));
    annotations.push(caption(0.7, 0.7 * bandwidth, `Memory: ${byteRate(bandwidth)}`, "right"));
  }
  const timeOf = (row) => row.dispatches * (row.duration_ns ?? 0);
  const longest = largest(points.map(timeOf)) || 1;
  const dots = {
    mode: "markers+text",
    x: points.map((row) => row.flops_per_byte),
    y: points.map((row) => row.flops_per_second),
    text: points.map((row, index) => (index < 6 ? plain(fitted(row.label, 240)) : "")),
    textposition: "bottom center",
    textfont: { size: LABEL_PIXELS, color: COLOURS.ink },
    marker: { color: COLOURS.compute, opacity: 0.8, size: points.map((row) => 8 + 14 * Math.sqrt(timeOf(row) / longest)) },
  };
  const powers = roundSteps(...yRange, 10).values.map((power) => 10 ** power);
  const layout = {
    height: 420,
    annotations,
    xaxis: { type: "log", range: xRange, dtick: 1, title: { text: "Operations a byte of GPU memory traffic" } },
    yaxis: { type: "log", range: yRange, tickvals: powers, ticktext: powers.map((power) => flopRate(power).replace(/\.0+/, "")) },
  };
  const describe = ({ pointIndex }) => {
    const row = points[pointIndex];
    return [row.name, `${flopRate(row.flops_per_second)} at ${row.flops_per_byte.toPrecision(3)} a byte`, byteRate(row.bytes_per_second)];
  };
  const target = chart();
  return whenShown(target, () => plot(target, [...lines, dots], layout, describe));
}

function rooflineSection({ rooflines }) {
  if (!rooflines.length) return null;
  const share = (value) => (value == null ? "–" : percent(value, 100));
  const figures = [
    ["Dispatches", "dispatches", count],
    ["Mean", "duration_ns", duration],
    ["Bandwidth", "bytes_per_second", byteRate],
    ["Of its peak", "bandwidth_percent", share],
    ["Arithmetic", "flops_per_second", flopRate],
    ["Of its peak", "flops_percent", share],
    ["L2 hits", "l2_hit_percent", share],
    ["Occupancy", "occupancy_percent", share],
  ];
  return section("roofline", "Roofline",
    "From hardware counters. A kernel near the slope is bound by memory, and one near a roof by arithmetic.",
    switchable(rooflines.map((model) => model.gpu), (index) => {
      const { kernels } = rooflines[index];
      const columns = figures.filter(([, key]) => kernels.some((row) => row[key] != null))
        .map(([title, key, show]) => ({ title, value: (row) => row[key], show }));
      const caveats = [...new Set(kernels.flatMap((row) => row.caveats))].map((text) => note(`Note: ${text}.`));
      return [rooflineChart(rooflines[index]), caveats, sortableTable([nameColumn("Kernel"), ...columns], kernels)];
    }));
}

function sourceListing({ file, lines, is_at_hand: isAtHand }, whole, hottest) {
  const rows = lines.map(({ number, text, weight, stall }, index) => {
    const heat = weight && 0.08 + (0.42 * weight) / hottest;
    const isAfterGap = index > 0 && number > lines[index - 1].number + 1;
    return element(isAfterGap ? "tr.gap" : "tr", { style: { background: `rgba(240, 130, 50, ${heat})` } },
      element("td", {}, weight > 0 && percent(weight, whole)),
      element("td.number", {}, number || "?"),
      element("td.code", {}, text),
      element("td.stall", {}, stall));
  });
  return element("div.listing", {},
    element("div.file", {}, file, !isAtHand && element("span", {}, " was not found; --source-dir says where it is")),
    element("table", {}, element("tbody", {}, rows)));
}

function annotatedKernel({ name, unit, weight: whole, files, instructions, reasons }) {
  const hottest = largest(files.flatMap((file) => file.lines.map((line) => line.weight)));
  const share = shareColumn("Share", (row) => row.weight, whole, "#f08232");
  const columns = [
    textColumn("Offset", "offset"),
    { ...nameColumn("Instruction"), show: (text) => element("code.name", {}, text) },
    textColumn("Line", "place"),
    textColumn("Mostly waits on", "stall"),
  ].filter((column) => instructions.some(column.value));
  const meaning = { title: "Meaning", isText: true, show: (_, row) => element("div.name.wraps", {}, row.meaning) };
  return [
    note(`${count(whole)} ${unit} in ${name}`),
    files.map((file) => sourceListing(file, whole, hottest)),
    element("h3", {}, "Hottest instructions"),
    sortableTable([...columns, share], instructions, { sortedBy: columns.length, firstRows: 6 }),
    reasons.length > 0 && [element("h3", {}, "Stalls"), sortableTable([textColumn("Reason", "name"), meaning, share], reasons)],
  ];
}

function sourceSection({ sources: { kernels, count: total } }) {
  if (!kernels.length) return null;
  return section("source", "Source", "Where in each kernel the time goes.",
    switchable(kernels.map((kernel) => fitted(kernel.label, 170) || "?"), (index) => annotatedKernel(kernels[index])),
    total > kernels.length && note(`These are the hottest ${kernels.length} of ${count(total)} kernels.`));
}
