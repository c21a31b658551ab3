// Seeing what a training run does.
#pragma once

#include "reel/data/viz/graphviz.h"
#include "reel/data/viz/page.h"
#include "reel/data/viz/plot.h"
#include "reel/data/viz/progress.h"
#include "reel/data/viz/tensorboard.h"
