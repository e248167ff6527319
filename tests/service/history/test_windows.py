from sqlalchemy import delete, select

from kernwatch.service.history.commits import default_branch
from kernwatch.service.history.series.batched import read_windows
from kernwatch.service.history.series.windows import read_window
from kernwatch.service.history.tables import BranchCommit, Series
from tests.service.history.lab import unpaired


def test_series_read_together_are_as_if_read_alone(lab):
    lab.name = lab.live.project()
    values = range(100, 130)
    lab.store(unpaired(values, "whole") + unpaired(values, "rerun") + unpaired(values[:4], "stopped"))
    lab.store(unpaired(range(200, 210), "rerun", start=18) + unpaired(values[:3], "young", start=27))
    lab.store(unpaired(values[:22], "gap") + unpaired(values[:5], "gap", start=25))
    with lab.live.service.database.write() as session:
        project_id = session.get(Series, lab.items("/series")[0]["id"]).project_id
        ids = list(session.scalars(select(Series.id).where(Series.project_id == project_id)))
        branch_id = default_branch(session, project_id).id
        mine = BranchCommit.branch_id == branch_id
        line = sorted(session.scalars(select(BranchCommit.position).where(mine)))
        session.execute(delete(BranchCommit).where(mine, BranchCommit.position == line[26]))
        for at in range(len(ids)):
            order = ids[at:] + ids[:at]
            for since, until in ((29, 29), (27, 28), (24, 24), (20, 22), (2, 3)):
                where = branch_id, line[since], line[until]
                alone = [read_window(session, series_id, *where, margin=5) for series_id in order]
                assert list(read_windows(session, order, *where, margin=5)) == alone
