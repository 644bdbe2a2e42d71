/* The stages of a product whose K is sharded. */
#ifndef NATIVE_SHARD_H
#define NATIVE_SHARD_H

#include "arrays.h"

/* `request` is (stage, whole_k, exponents, squares, sums), with the stages numbered in the order of
 * shard.h. The arrays are dense bytes of int64, and empty until their stage has made them. Returns
 * the bytes that this stage makes. */
PyObject *shard_stage(const operation *op, const tlm_policy *policy, tlm_arguments *arguments,
                      PyObject *request);

#endif
