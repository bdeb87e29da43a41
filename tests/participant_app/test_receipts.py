import pytest

from fedsense.errors import BadInputError
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Domain
from fedsense.wire.signatures import Signer, sign_receipt, sign_submission
from fedsense_participant.receipts import ReceiptBook, read_receipts

DOMAIN, KEY = Domain(chain_id=1, contract="0x" + "1" * 40), Signer(b"k" * 32)


def receipt(number):
    roots = {"base_root": "0" * 64, "update_root": "0" * 64}
    sent = sign_submission(KEY, DOMAIN, task=1, round=number, update=cid_of(b""), rows=1, **roots)
    return sign_receipt(KEY, DOMAIN, sent, 0)


def test_a_line_that_a_crash_cut_short_costs_no_other_receipt(tmp_path):
    first, path = ReceiptBook(tmp_path, DOMAIN), tmp_path / "receipts.jsonl"
    first.add(receipt(1))
    first.add(receipt(2))
    path.write_bytes(path.read_bytes()[:-20])

    book = ReceiptBook(tmp_path, DOMAIN)
    assert (len(book), book.has(1), book.has(2)) == (1, True, False)
    book.add(receipt(3))
    assert book.has(3)
    assert book.all() == [kept.receipt for kept in read_receipts(path)] == [receipt(1), receipt(3)]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_copied_line_reads_and_a_damaged_one_is_named(tmp_path):
    ReceiptBook(tmp_path, DOMAIN).add(receipt(1))
    line, copy = (tmp_path / "receipts.jsonl").read_bytes().strip(), tmp_path / "copy.json"
    copy.write_bytes(b"\r\n" + line)
    assert [kept.receipt for kept in read_receipts(copy)] == [receipt(1)]
    copy.write_bytes(line + b"\n{")
    with pytest.raises(BadInputError, match="line 2"):
        read_receipts(copy)
    copy.write_bytes(b"")
    with pytest.raises(BadInputError, match="holds no receipt"):
        read_receipts(copy)


def test_a_book_that_an_editor_has_saved_loses_nothing(tmp_path):
    ReceiptBook(tmp_path, DOMAIN).add(receipt(1))
    path = tmp_path / "receipts.jsonl"
    path.write_text(path.read_text().strip(), encoding="utf-8-sig")

    book = ReceiptBook(tmp_path, DOMAIN)
    assert book.has(1)
    book.add(receipt(2))
    assert book.all() == [receipt(1), receipt(2)]
