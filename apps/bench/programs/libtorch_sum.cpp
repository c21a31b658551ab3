// The twin of reel_sum.cpp.
#include <torch/types.h>

#include <fstream>
#include <iostream>

int main() {
  const auto total = sum(torch::ones(2)).item<float>();
  std::cout << std::ifstream("/proc/self/status").rdbuf();
  return total == 2 ? 0 : 1;
}
