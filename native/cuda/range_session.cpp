#include "cuda/range_session.h"

namespace wavetap::cuda {
namespace {

// One more than we expect, so that a stranger's kernel shows.
constexpr size_t kRanges = 2;

}  // namespace

#define PARAMETERS(name, Type, last)                                         \
  auto name = WAVETAP_PARAMETERS(CUpti_RangeProfiler_##Type##_Params, last); \
  name.pRangeProfilerObject = object_

RangeSession::RangeSession(const Profiler& profiler, Attempt& attempt, CUcontext measured,
                           MetricSet& counted)
    : context(measured), metrics(counted), profiler_(profiler) {
  PARAMETERS(enable, Enable, pRangeProfilerObject);
  enable.ctx = context;
  if (!attempt(profiler_.cuptiRangeProfilerEnable, enable)) return;
  object_ = enable.pRangeProfilerObject;
  configure(attempt);
}

void RangeSession::start(Attempt& attempt) {
  clear_data(attempt);
  PARAMETERS(start, Start, pRangeProfilerObject);
  if (!attempt(profiler_.cuptiRangeProfilerStart, start)) return;

  // Automatic ranges should need none. But it is allowed, and some tools measure nothing without.
  PARAMETERS(push, PushRange, pRangeName);
  push.pRangeName = "launch";
  has_pushed_ = Attempt()(profiler_.cuptiRangeProfilerPushRange, push);
}

void RangeSession::configure(Attempt& attempt) {
  PARAMETERS(size, GetCounterDataSize, counterDataSize);
  size.pMetricNames = metrics.names.data();
  size.numMetrics = metrics.names.size();
  size.maxNumOfRanges = size.maxNumRangeTreeNodes = kRanges;
  attempt(profiler_.cuptiRangeProfilerGetCounterDataSize, size);
  data_.resize(size.counterDataSize);
  clear_data(attempt);

  PARAMETERS(config, SetConfig, targetNestingLevel);
  config.configSize = metrics.config.size();
  config.pConfig = metrics.config.data();
  config.counterDataImageSize = data_.size();
  config.pCounterDataImage = data_.data();
  config.range = CUPTI_AutoRange;
  config.replayMode = CUPTI_KernelReplay;
  config.maxRangesPerPass = kRanges;
  config.numNestingLevels = config.minNestingLevel = config.targetNestingLevel = 1;
  attempt(profiler_.cuptiRangeProfilerSetConfig, config);
}

void RangeSession::clear_data(Attempt& attempt) {
  PARAMETERS(clear, CounterDataImage_Initialize, pCounterData);
  clear.counterDataSize = data_.size();
  clear.pCounterData = data_.data();
  attempt(profiler_.cuptiRangeProfilerCounterDataImageInitialize, clear);
}

std::vector<double> RangeSession::finish(Attempt& attempt) {
  PARAMETERS(pop, PopRange, pRangeProfilerObject);
  if (has_pushed_) Attempt()(profiler_.cuptiRangeProfilerPopRange, pop);

  PARAMETERS(stop, Stop, isAllPassSubmitted);
  attempt(profiler_.cuptiRangeProfilerStop, stop);

  PARAMETERS(decode, DecodeData, numOfRangeDropped);
  attempt(profiler_.cuptiRangeProfilerDecodeData, decode);

  auto info = WAVETAP_PARAMETERS(CUpti_RangeProfiler_GetCounterDataInfo_Params, numTotalRanges);
  info.pCounterDataImage = data_.data();
  info.counterDataImageSize = data_.size();
  attempt(profiler_.cuptiRangeProfilerGetCounterDataInfo, info);
  kernels_seen = info.numTotalRanges + decode.numOfRangeDropped;
  if (!attempt || info.numTotalRanges != 1 || kernels_seen != 1) return {};

  std::vector<double> values = metrics.evaluate(attempt, data_, 0);
  return attempt ? values : std::vector<double>();
}

RangeSession::~RangeSession() {
  PARAMETERS(disable, Disable, pRangeProfilerObject);
  if (object_) Attempt()(profiler_.cuptiRangeProfilerDisable, disable);
}

}  // namespace wavetap::cuda
