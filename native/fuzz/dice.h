// Seeded choices. A run repeats only as far as no thread's timing decides how many are drawn.
#pragma once

#include <cstdint>
#include <random>

inline std::mt19937 generator;

inline uint32_t Below(size_t limit) { return generator() % limit; }
inline bool OneIn(size_t odds) { return Below(odds) == 0; }
