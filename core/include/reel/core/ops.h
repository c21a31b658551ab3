#pragma once

#include "reel/core/ops/conv.h"
#include "reel/core/ops/creation.h"
#include "reel/core/ops/elementwise.h"
#include "reel/core/ops/loss.h"
#include "reel/core/ops/matmul.h"
#include "reel/core/ops/normalize.h"
#include "reel/core/ops/rearrange.h"
#include "reel/core/ops/reduce.h"
#include "reel/core/ops/views.h"
