#pragma once

#include "reel/optim/clip.h"
#include "reel/optim/data_parallel.h"
#include "reel/optim/optimizers.h"
#include "reel/optim/schedules.h"
