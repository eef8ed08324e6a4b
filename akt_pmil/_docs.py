"""Parts of docstrings that several estimators share."""

import re
from textwrap import dedent, indent

_SHARED = {
    "kernel": """
        kernel : str or callable, default="rbf"
            A function ``f(X, Z)`` that gives the kernel matrix between instances, or a name from
            ``sklearn.metrics.pairwise``, such as "linear" or "laplacian", which gets ``gamma``.""",
    "gamma": """
        gamma : "mean" or float, default="mean"
            The γ of ``exp(−γ ‖x − z‖²)``. "mean" is 1/A, where A is the mean squared distance
            between training instances.""",
    "gamma_scale": """
        gamma_scale : float, default=1.0
            Multiplies ``gamma``.""",
    "kernel_parameters": """
        $kernel
        $gamma
        $gamma_scale
        n_components : int, optional
            Approximate the kernel on this many random landmarks (Nyström), so that time and
            memory grow in proportion to the number of instances.""",
    "cutting_plane_parameters": """
        C : float, default=1.0
            The cost of the squared slacks.
        tol : float, default=0.01
            Stop when an iteration changes the objective by less than this fraction.
        max_iter : int, default=100
            The maximum number of iterations. Each adds a labelling to the working set.
        n_restarts : int, default=0
            The label search is local, and starts from the bag labels, as in Duan et al. (2011). If
            this is positive it also starts from the labellings in use and from this many random
            ones, which brings the objective closer to its optimum.
        solver : {"fast", "cvxpy"}, default="fast"
            What solves the master problem: a Newton method, or its statement in CVXPY.""",
    "sparse_mil_parameters": """
        C : float, default=100.0
            The cost of each class's mean loss.
        positive_share : float, optional
            The fraction σ of positive instances in a positive bag, if known; then ``p_i = 2σ − 1``.
        pooling : {"max", "mean"}, default="max"
            How a bag's score follows from those of its instances.
        $kernel_parameters
        $random_state
        $positive""",
    "class_weight": """
        class_weight : dict or "balanced", optional
            Multiplies the loss of each class's bags; "balanced" gives the classes equal totals.""",
    "random_state": """
        random_state : int or RandomState, optional
            Draws the landmarks.""",
    "positive": """
        positive : label, optional
            The class with the witnesses. By default the greater number; for text, the bags
            decide.""",
    "sources": """
        sources : mapping of name to (bags, y), optional
            Labelled bags of other categories, scaled as the target bags are, or the result of
            :func:`akt_pmil.prepare_sources`.""",
    "extractor_parameters": """
        size : int, default=192
            Photos are scaled so that their longer side has this many pixels.
        cache : bool, default=True
            Keep what is computed from files in the cache folder, until the file changes.
        n_jobs : int, default=None
            The number of worker processes; -1 uses every core.
        verbose : bool, default=False
            Show a progress bar, if standard error is a terminal.""",
    "iterations": """
        objective_path_ : ndarray of shape (n_iter_,)
            The objective after each iteration.
        n_iter_ : int
            The number of iterations.""",
    "example_bags": """
        Examples
        --------
        >>> bags = [[[0.0], [5.0]], [[4.0], [1.0]], [[0.0], [1.0]], [[-1.0], [0.5]]]""",
    "takes_bags": """
        Parameters
        ----------
        bags : sequence of array-like of shape (n_instances, n_features)
            The bags, which may differ in size.""",
    "takes_instances": """
        Parameters
        ----------
        X : array-like of shape (n_instances, n_features)
            The instances, such as one bag.""",
    "takes_images": """
        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            One row for each image.""",
    "takes_photos": """
        Parameters
        ----------
        photos : sequence of paths or pixel arrays""",
    "takes_photo": """
        Parameters
        ----------
        photo : path or pixel array""",
    "takes_labelled_bags": """
        $takes_bags
        y : array-like of shape (n_bags,) or (n_bags, n_labels)
            Class labels, or 0/1 for several labels.""",
    "returns_classifier": """
        Returns
        -------
        self
            The fitted estimator. Its ``positive_class_`` is the class with the witnesses. With more
            classes or labels that is None, and ``estimators_`` holds a binary model for each of
            ``classes_``. ``feature_names_in_`` is set if the bags are data frames.""",
}


def fill_docstring(docstring: str) -> str:
    """Replace each line ``$name`` by the shared text of that name, at the line's indentation."""

    def shared_text(line: re.Match[str]) -> str:
        return indent(fill_docstring(dedent(_SHARED[line["name"]]).strip()), line["margin"])

    return re.sub(r"^(?P<margin> *)\$(?P<name>\w+)$", shared_text, docstring, flags=re.MULTILINE)
