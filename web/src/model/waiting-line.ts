/** Tasks that run one after another, and may give up while they wait. */
export class WaitingLine {
  private busy = false;
  /** Each is offered its turn, and says whether it takes it. */
  private readonly waiting: (() => boolean)[] = [];

  /**
   * Starts `task` within this call if the line is empty. If `cancel` comes while it waits, this
   * gives undefined at once, and `instead` is called when its turn would have come.
   */
  async join<Result>(
    cancel: AbortSignal,
    task: () => Promise<Result>,
    instead?: () => void,
  ): Promise<Result | undefined> {
    if (this.busy && !(await this.wait(cancel, instead))) return undefined;
    this.busy = true;
    try {
      return await task();
    } finally {
      this.busy = this.passOn();
    }
  }

  private wait(cancel: AbortSignal, instead?: () => void): Promise<boolean> {
    return new Promise((resolve) => {
      if (cancel.aborted) resolve(false);
      cancel.addEventListener('abort', () => resolve(false));
      this.waiting.push(() => {
        if (cancel.aborted) instead?.();
        else resolve(true);
        return !cancel.aborted;
      });
    });
  }

  /** Whether anyone took the turn. */
  private passOn(): boolean {
    for (let offer; (offer = this.waiting.shift());) if (offer()) return true;
    return false;
  }
}
