// Pipelines: a typed plan of named stages, of which every rank runs its part. See docs/pipelines.md.
//
// Streams and plans are values that never change, so any thread may use them. A stage's function is copied for each
// replica, and is called by one thread at a time. An exception in it fails the pipeline.
// A function's member `flush` is called after its last item; one that could not be called does not compile.
// A call that takes `self` belongs in that actor's own handlers.
#pragma once

#include <comm/channel.hpp>
#include <comm/plan.hpp>
#include <comm/sources.hpp>
#include <comm/stream.hpp>
