from whynot.inspection.failures.risk_model import RiskModel
from whynot.simulation.episodes import Episode


def test_predict_risks_ranks_same_goal_then_same_floor_then_others():
    maps_and_goals = [("a_1", 30), ("a_2", 31), ("a_1", 90), ("b_1", 30), *[("c_1", 30)] * 20]
    episodes = [Episode(map=f"{name}.yaml", start=(0, 0), goal=(x, 0)) for name, x in maps_and_goals]
    model = RiskModel(episodes, 2.0, None)

    model.add_result(0, 3.0)
    for index in range(4, len(episodes)):
        model.add_result(index, 1.0)

    _, same_goal, same_floor, unseen_floor, safe_floor, *_ = model.predict_risks()
    assert same_goal > same_floor > unseen_floor > safe_floor
