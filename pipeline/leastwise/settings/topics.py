"""The topics by which --help and docs/settings.md group the settings."""

from leastwise.settings.answer import AnswerSettings
from leastwise.settings.cleaning import CleaningSettings
from leastwise.settings.fields import StrictModel
from leastwise.settings.inference import InferenceSettings
from leastwise.settings.model import ModelSettings, RiskSettings
from leastwise.settings.prediction import PredictionSettings
from leastwise.settings.report import ReportSettings
from leastwise.settings.rows import RowSettings
from leastwise.settings.runs import RunSettings
from leastwise.settings.search import SearchSettings
from leastwise.settings.solvers import SolverSettings
from leastwise.settings.sources import SourceSettings
from leastwise.settings.study import StudySettings

# In the order of display. Every base class of `Settings` has one topic, which its fields share.
TOPICS: frozendict[str, tuple[type[StrictModel], ...]] = frozendict(
    {
        "Model": (ModelSettings, SearchSettings),
        "Question": (AnswerSettings,),
        "Study design and standard errors": (StudySettings, InferenceSettings),
        "Rows": (RowSettings,),
        "Data source": (SourceSettings,),
        "Cleaning": (CleaningSettings,),
        "Validation and prediction": (RiskSettings, PredictionSettings),
        "Report": (ReportSettings,),
        "Output and archive": (RunSettings,),
        "Solvers": (SolverSettings,),
    }
)


def list_keys(topic: str) -> list[str]:
    """Return the job keys of the settings in `topic`."""
    return [field.alias or name for model in TOPICS[topic] for name, field in model.model_fields.items()]
