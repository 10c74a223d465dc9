/** This instance's right to handle one event on behalf of a group. */
export interface Turn {
  /** Call it just before the work starts. False means that the event is no longer this one's. */
  begin(): boolean;
  /** The work is over, well or badly, and no other instance has to redo it. */
  end(): void;
}
