// Seeded choices, so that a fuzzer's run can be repeated.
#pragma once

#include <cstdint>
#include <random>

inline std::mt19937 generator;

inline uint32_t Below(size_t limit) { return generator() % limit; }
inline bool OneIn(size_t odds) { return Below(odds) == 0; }
