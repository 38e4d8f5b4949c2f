#pragma once

#define WAVETAP_EXPORT extern "C" __attribute__((visibility("default")))
#define WAVETAP_INLINE inline __attribute__((always_inline))
#define WAVETAP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define WAVETAP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
