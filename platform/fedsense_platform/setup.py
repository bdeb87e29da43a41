"""Makes a home ready to serve: migrates its database, and deploys the contracts once."""

import sys

from sqlalchemy import select

from fedsense.errors import FedsenseError
from fedsense.wire.signing import Signer
from fedsense_chain.deploy import deploy
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Deployment
from fedsense_platform.settings import Settings


def prepare(settings: Settings) -> None:
    db = Database(settings.database_url)
    db.migrate()
    with db.writing() as session:
        if session.scalar(select(Deployment)) is None:
            ledger = deploy(settings.chain_url, Signer(settings.relayer_secret()))
            block = ledger.block()
            assert block is not None
            session.add(
                Deployment(
                    contract=ledger.address,
                    chain_id=ledger.domain.chain_id,
                    last_block=block.number,
                    last_block_hash=block.hash,
                )
            )


if __name__ == "__main__":
    try:
        prepare(Settings.load())
    except FedsenseError as error:
        sys.exit(str(error))
