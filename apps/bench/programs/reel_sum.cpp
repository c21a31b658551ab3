// The least that a program can do, for the time and memory of starting up. It prints its own account of its memory.
#include <reel/reel.h>

#include <fstream>
#include <iostream>

int main() {
  const auto total = sum(reel::ones(2)).item<float>();
  std::cout << std::ifstream("/proc/self/status").rdbuf();
  return total == 2 ? 0 : 1;
}
