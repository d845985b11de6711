#pragma once

namespace hunch::ring {

// How long the machines wait for each other, in milliseconds. Shorter times find a lost stage sooner, and longer ones
// ride out a busy machine or a slow network. Tests shorten them.
struct Timeouts {
  double heartbeat = 500;         // between a stage's heartbeats
  double silence = 4000;          // without a heartbeat, after which the stage counts as lost
  double reply = 10'000;          // for the answer to a hello or a probe
  double progress = 120'000;      // for the next report that loading goes on
  double overdue = 10'000;        // for the oldest pass in flight, beyond a multiple of its expected time
  double restart = 3000;          // for a lost stage to come back, before its layers go elsewhere
  double retry = 250;             // between attempts to form the ring
  double redial = 2000;           // between attempts to reach a stage that the ring is doing without
  double session_reuse = 60'000;  // for which an unused session, with the free memory that it reported, stays valid
};

}  // namespace hunch::ring
