// Data sets, loaders, file formats and checkpoints.
#pragma once

#include "reel/data/arrays.h"
#include "reel/data/checkpoint.h"
#include "reel/data/dataset.h"
#include "reel/data/fetch.h"
#include "reel/data/files.h"
#include "reel/data/image.h"
#include "reel/data/limits.h"
#include "reel/data/loader.h"
#include "reel/data/open.h"
