// The turns on the screen. It follows a growing reply unless the reader has scrolled up.
import type { PromptProgress } from 'flashmoon/model';
import { find } from '../dom.js';
import { Pacer } from '../pacer.js';
import { type TurnHandlers, TurnView } from './turn-view.js';
import type { Turn } from './turn.js';

const NEAR_END_PIXELS = 24;

export class Transcript {
  private readonly scroller = find('#transcript');
  private readonly list = find('#turns');
  private readonly pacer = new Pacer();
  private views = new Map<string, TurnView>();
  private isFollowing = true;
  private lastScrollTop = 0;

  constructor(private readonly handlers: TurnHandlers) {
    this.scroller.onscroll = () => this.noteScroll();
    new ResizeObserver(() => this.follow()).observe(this.scroller);
    // Formulas grow when KaTeX arrives, and again with its fonts.
    document.fonts.addEventListener('loadingdone', () => this.follow());
  }

  /** A turn that stays keeps its element in place, with any focus or selection in it. */
  show(turns: Turn[]): void {
    const views = new Map(turns.map((turn) => [turn.id, this.viewOf(turn)]));
    for (const [id, { element }] of this.views) if (!views.has(id)) element.remove();
    [...views.values()].forEach(({ element }, index) => {
      const present = this.list.children.item(index);
      if (present !== element) this.list.insertBefore(element, present);
    });
    this.views = views;
    this.follow();
  }

  showEnd(): void {
    this.isFollowing = true;
    this.follow();
  }

  showReading(turn: Turn, reading: PromptProgress): void {
    this.views.get(turn.id)?.noteReading(reading);
    this.showWriting(turn);
  }

  showWriting(turn: Turn): void {
    this.pacer.request(() => this.render(turn, true));
  }

  showFinished(turn: Turn): void {
    this.pacer.cancel();
    this.render(turn, false);
  }

  allowRewrite(isAllowed: boolean): void {
    this.list.classList.toggle('can-rewrite', isAllowed);
  }

  private viewOf(turn: Turn): TurnView {
    const view = this.views.get(turn.id) ?? new TurnView(this.handlers);
    view.show(turn);
    return view;
  }

  private render(turn: Turn, isWriting: boolean): void {
    this.views.get(turn.id)?.render(isWriting);
    this.follow();
  }

  private noteScroll(): void {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    if (scrollHeight - clientHeight - scrollTop < NEAR_END_PIXELS) this.isFollowing = true;
    else if (scrollTop < this.lastScrollTop) this.isFollowing = false;
    this.lastScrollTop = scrollTop;
  }

  private follow(): void {
    if (this.isFollowing) this.scroller.scrollTop = this.scroller.scrollHeight;
  }
}
