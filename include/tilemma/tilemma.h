/* Tilemma: mixed-precision matrix products under a numerics policy that the caller states. */
#ifndef TILEMMA_H
#define TILEMMA_H

#include "catalog.h"
#include "core.h"
#include "diagnose.h"
#include "matmul.h"
#include "pack.h"
#include "shard.h"
#include "tile.h"
#include "weights.h"

#endif
