// All of Reel.
#pragma once

#include "reel/core/autograd.h"
#include "reel/core/capture.h"
#include "reel/core/op.h"
#include "reel/core/ops.h"
#include "reel/core/profiler.h"
#include "reel/data/data.h"
#include "reel/data/viz/viz.h"
#include "reel/nn/nn.h"
#include "reel/optim/optim.h"
