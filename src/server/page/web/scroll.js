// Keeps the end of the chat in view, until the user scrolls up to read.

import { byId } from "./dom.js";

const SLACK = 24; // pixels
const scroller = byId("scroller");
let isFollowing = true;
let lastTop = 0;

/** Before the end is scrolled to as well, since a scroll's event may come later than the next token. */
function noticeScrolling() {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < SLACK;
  if (isAtEnd || scroller.scrollTop < lastTop) isFollowing = isAtEnd;
  lastTop = scroller.scrollTop;
  byId("to-end").hidden = isFollowing;
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
  noticeScrolling();
}

export function keepEndInView() {
  noticeScrolling();
  if (isFollowing) scrollToEnd();
}

export function setUpScrolling() {
  scroller.addEventListener("scroll", noticeScrolling);
  byId("to-end").addEventListener("click", scrollToEnd);
  new ResizeObserver(keepEndInView).observe(scroller);
}
