"""How a site stands, as the JSON that the page draws."""

from typing import Any

from tpt_fast.camera.keeping import KeptStream
from tpt_fast.site.running import Site
from tpt_fast.site.web.journal import Diary, Journal

STUCK_SECONDS = 60


def overview(site: Site, journal: Journal, refused_edit: str | None) -> dict[str, Any]:
    problems = [
        site.seconds_held_up > STUCK_SECONDS and "No frame has been looked at for over a minute.",
        refused_edit and f"The last edit is not in force: {refused_edit}",
        *(
            f"Nothing gets through to {each.name}: {each.problem}"
            for each in site.dispatch.outboxes.values()
            if each.problem
        ),
    ]
    cameras = [_camera(site, name, diary) for name, diary in journal.diaries.items()]
    return {"cameras": cameras, "problems": list(filter(None, problems))}


def _camera(site: Site, name: str, diary: Diary) -> dict[str, Any]:
    scene, newest, planned = diary.scene, diary.newest, site.plan.cameras.get(name)
    picture = newest.picture if newest else None
    return {
        "name": name,
        "status": diary.status,
        "problem": diary.problem,
        "frame": None if newest is None or picture is None else {"time": newest.time, "size": picture.shape[1::-1]},
        # Null is "none of these", unless a label already says that.
        "choices": [*dict.fromkeys(scene.classifier.labels), *([] if scene.classifier.labels.absent else [None])],
        "changes": diary.changes,
        "regions": [
            {"name": region, "is_drawn": bool(region and planned and region not in planned.viewpoint.regions)}
            | _region(site, name, region, diary, kept)
            for region, kept in scene.kept.items()
        ],
    }


def _region(site: Site, camera: str, region: str | None, diary: Diary, kept: KeptStream) -> dict[str, Any]:
    standing, album = site.board.standings.get((camera, region)), diary.albums.get(region)
    return {
        "box": kept.box,
        "confirmed": standing and standing.row,
        "is_current": bool(standing and standing.is_current),
        "latest": diary.latest.get(region),
        "shots": [
            {"id": each.id, "time": each.time, "label": each.label, "score": round(each.score, 6), "kind": each.kind}
            for each in reversed(album.shots if album else ())
        ],
        "lessons": [{"id": each.id, "label": each.label} for each in reversed(kept.stream.lessons)],
    }
