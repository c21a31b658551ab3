#define REEL_TEST_MAIN
#include "support/catch.h"

namespace reel::test {
int prepare_device();  // declared here so that a change to our headers does not recompile all of Catch2
}

int main(int argc, char** argv) {
  if (const int status = reel::test::prepare_device()) return status;
  return Catch::Session().run(argc, argv);
}
