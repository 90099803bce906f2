"""Folders that get emptied without a look at what they hold: trash, snapshots, downloads and caches."""

import os
import re
from collections.abc import Sequence

from cbir.copies.companions import folded

JOURNAL = b".cbir-moved.jsonl"
"""The record that `--move-to` keeps in its folder. It marks that folder as a trash."""

# Names are matched whole and in any letter case, with `-` and `_` read as spaces. Marks in front, as in
# `.Trash`, `#recycle` and `$RECYCLE.BIN`, and numbers behind, as in `.Trash-1000` and `daily.0`, do not count.
_TRASH = (
    "trash(es| ?can| ?bin| ?box)?|files trashbin|dtrash|network trash folder|bin|recycle[dr]?|recycle[ .]?bin|"
    "waste ?basket|(recently )?deleted( (items|files|photos|pictures))?|to ?(be )?deleted?|lost\\+found|"
    "papierkorb|zuletzt gelöscht|gelöschte elemente|corbeille|supprimés récemment|papelera( de reciclaje)?|"
    "eliminado(s)?( recientemente)?|cestino|eliminati di recente|lixeira|lixo|reciclagem|apagados|prullenbak|"
    "prullenmand|recent verwijderd|papperskorg(en)?|papirkurv(en)?|roskakori|kosz|koš|kôš|kuka|lomtár|"
    "coș de gunoi|çöp( kutusu)?|geri dönüşüm kutusu|sampah|thùng rác|корзина|недавно удал[её]нные|кошик|"
    "смітник|кошче|κάδος( ανακύκλωσης)?|סל המיחזור|אשפה|سلة المحذوفات|المهملات|ถังขยะ|ट्रैश|ごみ箱|ゴミ箱|"
    "最近削除した項目|回收站|废纸篓|垃圾桶|資源回收筒|最近删除|最近刪除|휴지통|최근 삭제된 항목"
)
_SNAPSHOTS = (
    "snapshots?|recently snapshot|zfs|timeshift( btrfs)?|stversions|files versions|dropbox\\.cache|filehistory|"
    "backups\\.backupdb|mobilebackups|timemachine|com\\.apple\\.timemachine\\.localsnapshots|backintime|"
    "rsnapshot|(hourly|daily|weekly|monthly|yearly)(?=\\.\\d)|gmt(?= \\d)"
)
_DOWNLOADS = (
    "(mail |my )?downloads?|téléchargements?|descargas|baixades|scaricati|transferências|hämtningar|"
    "hämtade filer|nedlast(n)?inger|overførsler|hentede filer|lataukset|ladatut|pobrane|stažené( soubory)?|"
    "stiahnuté|letöltések|descărcări|preuzimanja|i\u0307?ndirilenler|unduhan|tải (về|xuống)|загрузки|"
    "завантаження|изтегляния|λήψεις|הורדות|التنزيلات|ดาวน์โหลด|डाउनलोड|ダウンロード|下载|下載|다운로드"
)
_SCRATCH = "caches?|eadir|te?mp|temporary( items| files| internet files)?|thumbnails"


def _pattern(names: str) -> re.Pattern[str]:
    return re.compile(f"[.#@$~ ]*(?:{folded(names)})[\\d .()]*")


_ANYWHERE = _pattern(f"{_TRASH}|{_SNAPSHOTS}|{_DOWNLOADS}")
_BELOW_ROOT = _pattern(_SCRATCH)


def disposable_folder(folder: bytes, roots: Sequence[bytes]) -> bytes | None:
    """The innermost folder that may be emptied, at or above `folder`, with its closing separator.

    A cache or temporary folder above the indexed `roots` does not count, since data sets are kept in such places.
    """
    while name := os.path.basename(folder):
        inside = os.path.join(folder, b"")
        words = re.sub("[-_]", " ", folded(os.fsdecode(name)))
        if (
            _ANYWHERE.fullmatch(words)
            or (_BELOW_ROOT.fullmatch(words) and inside.startswith(tuple(roots)))
            or os.path.lexists(inside + JOURNAL)
        ):
            return inside
        folder = os.path.dirname(folder)
    return None
