// The panorama view: the camera's image, with each candidate subgoal and the goal at its bearing.

const DIRECTION_X_FRACTIONS = { left: 0.25, ahead: 0.5, right: 0.75 };

class PanoramaView {
  constructor() {
    new ResizeObserver(() => this.state && this.render(this.state)).observe(getElement("panorama-image"));
  }

  render(state) {
    this.state = state;
    const { panorama, goal } = state.frame;
    showImage(getElement("panorama-image"), panorama?.image);
    const { clientWidth: width, clientHeight: height } = getElement("panorama-image");
    const createCaption = (text, x, y) => createSvg("text", { class: "caption", x, y }, text);
    if (!panorama) {
      const caption = createCaption("There is no picture from near here.", width / 2, height / 2);
      setChildren(getElement("bearings"), caption);
      return;
    }
    const worldToColumn = ([x, y]) => {
      const bearing = Math.atan2(y - panorama.pose[1], x - panorama.pose[0]) - panorama.pose[2];
      const revolutions = 0.5 - bearing / (2 * Math.PI);
      return width * (revolutions - Math.floor(revolutions));
    };
    const layout = new LabelLayout(width, 0.5 * height);
    const markers = sortByPriority(state)
      .filter((subgoal) => isCandidate(subgoal) || subgoal.id === state.queried?.id)
      .map((subgoal) => {
        const [x, size] = [worldToColumn(subgoal.position), getBadgeSize(subgoal, SMALL_BADGE_HEIGHT_PX)];
        return { subgoal, x, size, center: layout.placeLabel([x, 13], size, 120) };
      })
      .filter(({ center }) => center);
    setChildren(
      getElement("bearings"),
      Object.entries(DIRECTION_X_FRACTIONS).map(([name, fraction]) =>
        createCaption(name, fraction * width, height - 10),
      ),
      markers.map(({ x, center }) => createPolyline("bearing", [center, [x, 0.42 * height], [x, 0.56 * height]])),
      markers.map(({ subgoal, center, size }) => createBadge(subgoal, center, size, state)),
      goal && createGoalMarker([worldToColumn(goal), 0.68 * height]),
    );
  }
}
