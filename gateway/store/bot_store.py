"""One bot's records, by subject.

In these classes an async method is one transaction. A method that takes `db` is a step inside another's transaction.
"""

from gateway.store.agent_sessions import AgentSessions
from gateway.store.blobs import Blobs
from gateway.store.chats import Chats
from gateway.store.connections import SignInWaits
from gateway.store.conversations import Chains, Conversations
from gateway.store.corrections import Corrections
from gateway.store.counters import Counters
from gateway.store.database import Database
from gateway.store.feedback import Feedback
from gateway.store.grants import Grants
from gateway.store.inbox import Inbox
from gateway.store.memory import Memory
from gateway.store.open_texts import OpenTexts
from gateway.store.outcomes import Outcomes
from gateway.store.pairings import Pairings
from gateway.store.people import Bans, Preferences
from gateway.store.platform_state import PlatformState
from gateway.store.recent import RecentMessages
from gateway.store.repairs import Repairs
from gateway.store.schedules import Schedules
from gateway.store.scope import BotScope
from gateway.store.transcript import Transcript


class BotStore:
    def __init__(self, database: Database, bot: str, epoch: int | None = None) -> None:
        self.bot = bot
        self.shared = database.shared
        """Other replicas may be using the store."""
        scope = BotScope(database, bot, epoch)
        self.blobs = Blobs(scope)
        self.agent_sessions = AgentSessions(scope)
        self.counters = Counters(scope)
        self.conversations = Conversations(scope)
        self.open_texts = OpenTexts(scope)
        self.sign_in_waits = SignInWaits(scope)
        self.grants = Grants(scope)
        self.pairings = Pairings(scope, self.counters)
        self.platform = PlatformState(scope)
        self.recent = RecentMessages(scope)
        self.memory = Memory(scope)
        self.schedules = Schedules(scope)
        self.inbox = Inbox(scope)
        self.repairs = Repairs(scope, self.inbox)
        self.transcript = Transcript(scope)
        self.preferences = Preferences(scope)
        self.bans = Bans(scope)
        self.chains = Chains(scope)
        self.chats = Chats(scope)
        self.outcomes = Outcomes(scope)
        self.corrections = Corrections(scope, self.inbox)
        self.feedback = Feedback(scope)
