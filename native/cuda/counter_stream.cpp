#include "cuda/counter_stream.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

#include "core/thread_log.h"

namespace wavetap::cuda {
namespace {

constexpr uint64_t kDefaultIntervalNs = 100'000;
// Room for this long, which is several flushes. Samples that find the data full are lost.
constexpr uint64_t kRoomNs = 500'000'000;
constexpr uint64_t kFewestSamples = 256, kMostSamples = 32'768;
// CUPTI does not say. A few metrics take about 7 KiB.
constexpr size_t kBytesInSample = 16 << 10, kLeastBufferBytes = 64 << 20;
// Reading may take half of the time.
constexpr uint64_t kHeadroom = 2, kTrialRoom = 1024;
constexpr int kMostFailures = 10;
constexpr int64_t kClockSlackNs = 50'000'000;
// From CUDA 12.8, the configuration has one more field.
constexpr uint32_t kVersionWithAppendMode = 26;

// Turing and GA100 have no trigger of a fixed frequency.
bool has_timer(const Profiler& profiler, uint32_t gpu) {
  return profiler.device_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
             profiler.device_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) >
         80;
}

}  // namespace

#define PARAMETERS(name, Type, last)                                      \
  auto name = WAVETAP_PARAMETERS(CUpti_PmSampling_##Type##_Params, last); \
  name.pPmSamplingObject = object_

CounterStream::CounterStream(const Profiler& profiler, const Settings& asked, uint32_t gpu,
                             Pauses& pauses)
    : profiler_(profiler),
      gpu_(gpu),
      asked_(counters_for(asked.variable("WAVETAP_SPM"), gpu)),
      pauses_(pauses),
      interval_(asked.number("WAVETAP_SPM_INTERVAL")),
      counts_cycles_(interval_ || !has_timer(profiler, gpu)) {
  is_interval_short_ = interval_ && interval_ < cycles_or_ns(kDefaultIntervalNs);
  if (!interval_) interval_ = kDefaultIntervalNs;
}

void CounterStream::start() {
  if (!may_start_) return;
  std::lock_guard lock(mutex_);
  if (may_start_ && !asked_.empty()) open();
  may_start_ = false;
}

bool CounterStream::prepare(Attempt& attempt) {
  Chip chip = find_chip(profiler_, attempt, CUPTI_PROFILER_TYPE_PM_SAMPLING, gpu_, nullptr);
  metrics_.emplace(profiler_, attempt, chip, asked_);
  if (!attempt) return false;
  for (const std::string& name : metrics_->unknown) {
    notice_once(name + " is not recorded: " + chip.name + " cannot stream such a counter.");
  }
  if (metrics_->passes > 1) {
    notice_once("streamed counters are not recorded: they need " +
                std::to_string(metrics_->passes) + " passes, and must fit in one. Ask for fewer.");
  }
  return metrics_->passes == 1;
}

// No GPU's system clock makes more than two cycles in a nanosecond.
uint64_t CounterStream::cycles_or_ns(uint64_t ns) const { return counts_cycles_ ? 2 * ns : ns; }

void CounterStream::open() {
  Attempt attempt;
  if (metrics_ || prepare(attempt)) {
    if (is_interval_short_) choose_interval(attempt);
    begin(attempt, std::clamp(cycles_or_ns(kRoomNs) / interval_, kFewestSamples, kMostSamples));
  }
  profiler_.after_use();
  if (attempt && object_) return;
  if (!attempt) notice_once("streamed counters are not recorded: " + profiler_.explain(attempt));
  is_over_ = true;
  close();
}

// CUPTI takes tens of microseconds of the host's time for each sample. If they come faster, each
// flush finds more than the last, and a buffer of any size overflows.
void CounterStream::choose_interval(Attempt& attempt) {
  uint64_t asked = interval_;
  interval_ = kDefaultIntervalNs;
  begin(attempt, kTrialRoom);
  if (!attempt) return;
  // A flush, too, finds a fifth of the room in use, and clears all of it.
  std::this_thread::sleep_for(
      std::chrono::nanoseconds(interval_ / cycles_or_ns(1) * kTrialRoom / 5));
  halt();
  uint64_t began_ns = system_time_ns();
  decode(true);
  uint64_t each_ns = (system_time_ns() - began_ns) / std::max(samples_seen_, kTrialRoom / 50);
  uint64_t least_ns = std::clamp(kHeadroom * each_ns, kRoomNs / kMostSamples, kDefaultIntervalNs);
  close();
  interval_ = std::max(asked, (cycles_or_ns(least_ns) + 999) / 1000 * 1000);
  if (interval_ == asked) return;
  notice_once("streamed counters come every " + std::to_string(interval_) + " cycles and not " +
              std::to_string(asked) + ", since this host cannot read them faster.");
}

void CounterStream::begin(Attempt& attempt, uint64_t samples) {
  PARAMETERS(enable, Enable, pPmSamplingObject);
  enable.deviceIndex = gpu_;
  if (!attempt(profiler_.cuptiPmSamplingEnable, enable)) return;
  object_ = enable.pPmSamplingObject;

  PARAMETERS(config, SetConfig, triggerMode);
  if (profiler_.cupti.version >= kVersionWithAppendMode) {
    config.structSize += sizeof config.hwBufferAppendMode;
  }
  config.configSize = metrics_->config.size();
  config.pConfig = metrics_->config.data();
  config.hardwareBufferSize = std::max<size_t>(samples * kBytesInSample, kLeastBufferBytes);
  config.samplingInterval = interval_;
  config.triggerMode = counts_cycles_ ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
                                      : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
  attempt(profiler_.cuptiPmSamplingSetConfig, config);

  PARAMETERS(size, GetCounterDataSize, counterDataSize);
  size.pMetricNames = metrics_->names.data();
  size.numMetrics = metrics_->names.size();
  size.maxSamples = samples;
  attempt(profiler_.cuptiPmSamplingGetCounterDataSize, size);
  data_.resize(size.counterDataSize);
  clear_data(attempt);

  opened_ns_ = system_time_ns();
  samples_seen_ = 0;
  PARAMETERS(start, Start, pPmSamplingObject);
  attempt(profiler_.cuptiPmSamplingStart, start);
}

void CounterStream::halt() {
  PARAMETERS(halt, Stop, pPmSamplingObject);
  Attempt()(profiler_.cuptiPmSamplingStop, halt);
}

void CounterStream::close() {
  PARAMETERS(disable, Disable, pPmSamplingObject);
  if (object_) Attempt()(profiler_.cuptiPmSamplingDisable, disable);
  object_ = nullptr;
  data_ = Image();
}

void CounterStream::clear_data(Attempt& attempt) {
  PARAMETERS(clear, CounterDataImage_Initialize, pCounterData);
  clear.counterDataSize = data_.size();
  clear.pCounterData = data_.data();
  attempt(profiler_.cuptiPmSamplingCounterDataImageInitialize, clear);
}

bool CounterStream::flush() {
  std::lock_guard lock(mutex_);
  read();
  return !is_over_;
}

void CounterStream::read() {
  if (!object_ || decode()) return;
  // After an overflow, CUPTI gives no more samples that have times.
  halt();
  close();
  is_over_ = failures_in_a_row_ == kMostFailures;
  if (!is_over_) open();
}

void CounterStream::stop(bool is_last) {
  std::lock_guard lock(mutex_);
  if (object_) {
    halt();
    decode();
    close();
  }
  is_over_ |= is_last;
  may_start_ = !is_over_;
}

bool CounterStream::decode(bool is_trial) {
  Attempt decoding, reading;
  PARAMETERS(fetch, DecodeData, overflow);
  fetch.pCounterDataImage = data_.data();
  fetch.counterDataImageSize = data_.size();
  decoding(profiler_.cuptiPmSamplingDecodeData, fetch);
  decoded_ns_ = system_time_ns();

  auto info = WAVETAP_PARAMETERS(CUpti_PmSampling_GetCounterDataInfo_Params, numCompletedSamples);
  info.pCounterDataImage = data_.data();
  info.counterDataImageSize = data_.size();
  if (reading(profiler_.cuptiPmSamplingGetCounterDataInfo, info)) {
    store(reading, info.numCompletedSamples, is_trial);
  }
  clear_data(reading);
  if (is_trial) return true;

  const Attempt& outcome = decoding ? reading : decoding;
  bool is_full = fetch.overflow || outcome.result() == CUPTI_ERROR_OUT_OF_MEMORY ||
                 fetch.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
  failures_in_a_row_ = outcome || is_full ? 0 : failures_in_a_row_ + 1;
  if (outcome && !is_full) return true;
  capture_file::count_loss(format::Loss::kCounterSampleDropped);
  notice_once(is_full ? "streamed counters came faster than they could be stored. Raise "
                        "--spm-sample-interval."
                      : "streamed counters are missing: " + profiler_.explain(outcome));
  return false;
}

std::pair<uint64_t, uint64_t> CounterStream::times_of(Attempt& attempt, size_t index) {
  PARAMETERS(sample, CounterData_GetSampleInfo, endTimestamp);
  sample.pCounterDataImage = data_.data();
  sample.counterDataImageSize = data_.size();
  sample.sampleIndex = index;
  attempt(profiler_.cuptiPmSamplingCounterDataGetSampleInfo, sample);
  return {sample.startTimestamp, sample.endTimestamp};
}

// Recent versions use the clock that we gave CUPTI for the kernels. Others are not documented.
int64_t CounterStream::clock_offset(uint64_t newest_ns) {
  for (int64_t offset : {int64_t{0}, int64_t(system_time_ns() - system_time_ns(CLOCK_REALTIME))}) {
    int64_t time_ns = newest_ns + offset;
    if (time_ns > int64_t(opened_ns_) - kClockSlackNs &&
        time_ns < int64_t(decoded_ns_) + kClockSlackNs) {
      return offset;
    }
  }
  notice_once(
      "streamed counters are aligned with the kernels only roughly: CUPTI timed them with an "
      "unknown clock. Use a newer CUPTI.");
  return decoded_ns_ - newest_ns;
}

void CounterStream::store(Attempt& attempt, size_t count, bool is_trial) {
  std::vector<std::pair<uint64_t, uint64_t>> times;
  for (size_t i = 0; i < count; ++i) times.push_back(times_of(attempt, i));
  // Such as those that follow a stop.
  auto is_real = [](const auto& span) { return span.first > 0 && span.second > span.first; };

  for (size_t i = 0; attempt && i < count; ++i) {
    if (!is_real(times[i])) continue;
    auto [start_ns, end_ns] = times[i];
    uint64_t before_ns = std::exchange(last_end_ns_, end_ns);
    if (++samples_seen_ == 1) continue;  // NVIDIA says that the first may hold anything.
    if (is_trial) {
      metrics_->evaluate(attempt, data_, i);
      continue;
    }
    if (samples_seen_ > 2 && start_ns > before_ns + (end_ns - start_ns) / 2) {
      capture_file::count_loss(format::Loss::kCounterSampleDropped);
    }
    if (!clock_offset_) {
      clock_offset_ = clock_offset(std::find_if(times.rbegin(), times.rend(), is_real)->second);
    }
    if (pauses_.cover(start_ns + *clock_offset_, end_ns + *clock_offset_)) continue;

    std::vector<double> values = metrics_->evaluate(attempt, data_, i);
    Writer log;
    for (size_t j = 0; log && attempt && j < values.size(); ++j) {
      if (!std::isfinite(values[j])) continue;  // A ratio of nothing, while the GPU is idle.
      const MetricSet::Metric& metric = metrics_->metrics[j];
      format::CounterSample record{};
      record.time_ns = end_ns + *clock_offset_;
      record.value = values[j];
      record.name = log->intern(metric.name);
      record.unit = metric.unit.empty() ? 0 : log->intern(metric.unit);
      record.device = gpu_;
      log->append(record);
    }
  }
}

}  // namespace wavetap::cuda
