/**
 * A button often gives way to its opposite, as Send does to Stop, where the second click of a double
 * click would undo the first. So buttons take only the first, unless they are marked `data-repeats`.
 */
export function ignoreSecondClicks(): void {
  const ignore = (event: MouseEvent): void => {
    const button = (event.target as Element).closest('button:not([data-repeats])');
    if (!button || event.detail < 2) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener('click', ignore, { capture: true });
}
