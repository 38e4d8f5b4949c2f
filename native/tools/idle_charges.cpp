#include "tools/idle_charges.h"

#include <algorithm>

namespace wavetap {
namespace {

constexpr size_t kMostWaitingParts = 4096;

bool is_state(int64_t cause) { return cause == kGil || cause == kNoCpu; }
bool is_unnamed(int64_t cause) { return cause == kHost || cause == kLaunch; }

void compete(Gap& gap, int64_t cause, Charge& sum) {
  auto is_same = [&](const Gap::Lead& lead) { return lead.cause == cause; };
  auto lead = std::find_if(gap.leads.begin(), gap.leads.end(), is_same);
  if (lead == gap.leads.end()) return gap.leads.push_back({cause, &sum});
  if (sum.in_gap_ns > lead->charge->in_gap_ns) lead->charge = &sum;
}

// A vote by time, in which gaps within a factor of two are of one party. A majority wins it.
void vote_for_usual(Charge& sum, const Gap& gap) {
  int64_t ns = sum.in_gap_ns;
  bool is_alike = ns / 2 <= sum.usual_ns && sum.usual_ns / 2 <= ns;
  sum.usual_lead_ns += is_alike ? ns : -ns;
  if (sum.usual_lead_ns >= 0 && sum.usual_ns) return;
  sum.usual_lead_ns = std::abs(sum.usual_lead_ns);
  sum.usual_ns = ns, sum.usual_start = gap.start, sum.usual_end = gap.end;
}

}  // namespace

void IdleCharges::add(Gap& gap, const Part& part, int64_t ns) {
  auto& parts = gap.parts;
  if (parts.empty() || parts.back().blame.all() != part.blame.all() ||
      parts.back().holder.serial != part.holder.serial) {
    if (parts.size() == kMostWaitingParts) settle(gap);
    parts.push_back(part);
  }
  parts.back().ns += ns;
}

void IdleCharges::sample(Gap& gap, const Part& part, int64_t shown, int64_t stack) {
  int64_t cause = part.blame.cause;
  if (part.heeds_samples) {
    last_state_ = is_state(shown) ? shown : 0;
    if (!shown || !(is_state(shown) || is_unnamed(cause))) shown = cause;
    auto is_same = [&](const Gap::Vote& vote) {
      return vote.cause == cause && vote.shown == shown;
    };
    auto vote = std::find_if(gap.votes.begin(), gap.votes.end(), is_same);
    vote == gap.votes.end() ? gap.votes.push_back({cause, shown, 1}) : void(++vote->count);
    cause = shown;
  }
  if (!(gap.flags & kSteady)) return;
  if (gap.samples.size() == kMostWaitingParts) settle_samples(gap);
  gap.samples.push_back({cause, part.blame.path, stack});
}

void IdleCharges::settle_samples(Gap& gap) {
  for (auto [cause, path, stack] : gap.samples) {
    if (gap.loads_code && is_unnamed(cause)) cause = kCompilation;
    ++samples_[{gap.process, gap.device, cause, path, stack}];
  }
  gap.samples.clear();
}

void IdleCharges::close(Gap& gap) {
  settle_samples(gap);
  settle(gap);
  for (auto [cause, sum] : gap.leads) {
    sum->led_gaps += 1;
    vote_for_usual(*sum, gap);
  }
  gap.leads.clear();
  gap.votes.clear();
}

void IdleCharges::settle(Gap& gap) {
  for (const Part& part : gap.parts) {
    int64_t cause = part.blame.cause, votes = 0, left_ns = part.ns;
    if (gap.loads_code && is_unnamed(cause)) {
      charge_as(gap, part, kCompilation, part.ns);
      continue;
    }
    for (const Gap::Vote& vote : gap.votes) votes += vote.cause == cause ? vote.count : 0;
    if (!part.heeds_samples || !votes) {
      // A gap that no sample hit is taken to be like the last that one did.
      charge_as(gap, part, part.heeds_samples && last_state_ ? last_state_ : cause, part.ns);
      continue;
    }
    for (const Gap::Vote& vote : gap.votes) {
      if (vote.cause != cause) continue;
      int64_t ns = __int128(left_ns) * vote.count / votes;
      if (ns) charge_as(gap, part, vote.shown, ns);
      left_ns -= ns, votes -= vote.count;
    }
  }
  gap.parts.clear();
}

void IdleCharges::charge_as(Gap& gap, const Part& part, int64_t cause, int64_t ns) {
  Blame blame = part.blame;
  blame.cause = cause;
  // Workers deliver no sooner for being asked sooner, and compiling is set apart.
  // A thread that is kept from running now was probably kept from it in the loader too.
  bool is_by_call = part.holder.cause < kCollection;
  if (!part.holder.serial || part.holder.cause == cause || cause == kLoaderWorkers ||
      cause == kCompilation || (is_state(cause) && !is_by_call)) {
    return compete(gap, cause, charge(gap, blame, kNone, ns));
  }
  // A loader's or a collection's gaps are only those that it lies in.
  Charge& held = charge(gap, part.holder, kNone, ns);
  if (is_by_call) compete(gap, part.holder.cause, held);
  if (cause != kLaunch) compete(gap, cause, charge(gap, blame, part.holder.cause, ns));
}

Charge& IdleCharges::charge(Gap& gap, const Blame& blame, int64_t holder, int64_t ns) {
  Charge& sum = charges_[{gap.process, gap.device, holder, blame.cause, blame.path, blame.name,
                          blame.site, gap.flags & kSteady}];
  if (sum.gap_serial != gap.serial) {
    sum.gap_serial = gap.serial;
    sum.gaps += 1;
    sum.in_gap_ns = 0;
  }
  if (blame.serial > sum.call_serial) {
    sum.call_serial = blame.serial;
    sum.calls += 1;
  }
  sum.idle_ns += ns;
  sum.in_gap_ns += ns;
  if (sum.in_gap_ns > sum.longest_ns) {
    sum.longest_ns = sum.in_gap_ns;
    sum.longest_start = gap.start;
    sum.longest_end = gap.end;
  }
  return sum;
}

void IdleCharges::list_charges(std::vector<int64_t>& numbers) const {
  for (const auto& [key, c] : charges_) {
    numbers.insert(numbers.end(), key.begin(), key.end());
    numbers.insert(numbers.end(), {c.idle_ns, c.gaps, c.calls, c.longest_ns, c.longest_start,
                                   c.longest_end, c.led_gaps, c.usual_start, c.usual_end});
  }
}

void IdleCharges::list_samples(std::vector<int64_t>& numbers) const {
  for (const auto& [key, count] : samples_) {
    numbers.insert(numbers.end(), key.begin(), key.end());
    numbers.push_back(count);
  }
}

}  // namespace wavetap
