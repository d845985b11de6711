#pragma once

namespace hunch::ring {

// How long the machines wait for each other, in milliseconds. Tests shorten these.
struct Patience {
  double pulse = 500;         // between a stage's signs of life
  double silence = 4000;      // without one, after which the stage is lost
  double reply = 10'000;      // for a greeting or an echo
  double progress = 120'000;  // for the next sign that loading goes on
  double overdue = 10'000;    // for the oldest pass, beyond a generous multiple of its expected time
  double grace = 3000;        // for a lost stage to come back, before its layers go elsewhere
  double retry = 250;         // between attempts to form the ring
  double lookout = 2000;      // between calls to a stage that the ring is doing without
  double offer = 60'000;      // for which a waiting stage's figure for its memory is trusted
};

}  // namespace hunch::ring
