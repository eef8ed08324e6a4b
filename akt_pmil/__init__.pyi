from . import bags as bags
from . import baselines as baselines
from . import datasets as datasets
from . import io as io
from . import metrics as metrics
from . import retrieval as retrieval
from . import transfer as transfer
from .bags import BagData as BagData
from .io import load_model as load_model
from .io import read_bags as read_bags
from .io import save_model as save_model
from .io import write_bags as write_bags
from .preprocessing import BagPipeline as BagPipeline
from .preprocessing import BagScaler as BagScaler
from .preprocessing import BagTransformer as BagTransformer
from .preprocessing import make_bag_pipeline as make_bag_pipeline
from .retrieval import MILCPB as MILCPB
from .retrieval import PMILCPB as PMILCPB
from .retrieval import PhotoSearch as PhotoSearch
from .retrieval import TagRanker as TagRanker
from .retrieval import tag_rank_score as tag_rank_score
from .transfer import AKTMIL as AKTMIL
from .transfer import FewShotMIL as FewShotMIL
from .transfer import OneVsRestTransfer as OneVsRestTransfer
from .transfer import prepare_sources as prepare_sources

__version__: str
