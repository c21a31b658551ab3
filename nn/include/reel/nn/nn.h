#pragma once

#include "reel/nn/activations.h"
#include "reel/nn/containers.h"
#include "reel/nn/conv.h"
#include "reel/nn/ema.h"
#include "reel/nn/init.h"
#include "reel/nn/linear.h"
#include "reel/nn/module.h"
#include "reel/nn/norm.h"
#include "reel/nn/sequence.h"
