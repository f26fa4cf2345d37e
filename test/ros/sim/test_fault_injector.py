from whynot.ros.sim.faults import FaultInjector, FaultScheduleParameters


def test_update_injects_every_fault_before_repeating_any():
    faults, log = tuple("abcdefghi"), []
    injector = FaultInjector(faults, dict.fromkeys(faults, 1.0), FaultScheduleParameters(), log.append)
    for now_s in range(200):
        injector.update(now_s)
    assert sorted(log[: len(faults)]) == [f"Fault: {fault}" for fault in faults]
