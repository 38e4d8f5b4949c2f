#pragma once

#include "core/name_cache.h"

namespace wavetap {

inline constexpr Scope kRoctxScope{"marker"};

// A pause or a resume, and the row that rocprofv3's files have for it.
void switch_by_roctx(bool on);

}  // namespace wavetap
