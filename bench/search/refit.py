"""Fit selected learners on one split for their predictors, since evaluations keep none."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.execution.base import Executor
from bench.models.base import FitError, FitResult, Learner, Predictor
from bench.models.model import Member, Model
from bench.search.ensemble import EnsembleMembers, WeightedLearner
from bench.search.fitting import fit_fold
from bench.storage.results import LOSS_CURVE_COLUMNS


class Refitter:
    def __init__(self, executor: Executor, split: Split) -> None:
        self._executor, self._split = executor, split
        self._fits: dict[tuple[Learner, str, int], Future[FitResult]] = {}

    def submit(self, learner: Learner, fold: int) -> Future[FitResult]:
        """Start a fit once. Its future raises `FitError` if it fails."""
        if (key := (learner, learner.key, fold)) not in self._fits:
            self._fits[key] = self._executor.submit(fit_fold, learner, self._split.name, fold)
        return self._fits[key]

    def submit_members(
        self,
        members: EnsembleMembers,
        folds: tuple[int, ...] | None = None,
        *,
        only_storable: bool = False,
    ) -> list[list[Future[FitResult]]]:
        """Start each member's fits on `folds`, or by default the fits that were scored."""
        return [
            self._submit_member(member, folds)
            if member.learner.is_storable or not only_storable
            else []
            for member in members
        ]

    def fit_model(
        self,
        members: EnsembleMembers,
        folds: tuple[int, ...] | None = None,
        *,
        only_storable: bool = False,
    ) -> Model:
        """Return the members as a model, or raise `FitError` if one has no usable fit."""
        fitted, submitted = [], self.submit_members(members, folds, only_storable=only_storable)
        for member, futures in zip(members, submitted, strict=True):
            predictors: tuple[Predictor, ...] = ()
            if member.replicas and not folds:
                fits = [f.result() for f in futures if not isinstance(f.exception(), FitError)]
                predictors = tuple(fit.predictor for fit in fits)
            if futures and not predictors:
                futures = self._submit_member(replace(member, replicas=()), folds)
                predictors = tuple(future.result().predictor for future in futures)
            name, params = member.learner.name, member.learner.params
            fitted.append(Member(name, params, member.weight, member.inner_score, predictors))
        return Model(tuple(fitted))

    def record_loss_curves(self, member: WeightedLearner) -> pd.DataFrame:
        """Return the curves on the inner folds, or on all rows if it was not cross-validated."""
        if np.isnan(member.inner_score):
            futures = [self.submit(member.learner, FULL_TRAINING_SET)]
        else:
            learner = replace(member.learner, curve_kind="loss")
            futures = [self.submit(learner, fold) for fold in self._split.inner_folds]
        curves = []
        for fold, future in enumerate(futures):
            fit = future.result()
            epochs = np.arange(len(fit.training_loss)) + 1
            validation_loss = fit.validation_curve if len(fit.validation_curve) else np.nan
            columns = (fold, epochs, fit.training_loss, validation_loss)
            curves.append(pd.DataFrame(dict(zip(LOSS_CURVE_COLUMNS, columns, strict=True))))
        return pd.concat(curves, ignore_index=True)

    def _submit_member(
        self, member: WeightedLearner, folds: tuple[int, ...] | None
    ) -> list[Future[FitResult]]:
        if member.replicas and not folds:
            return [self.submit(replica, FULL_TRAINING_SET) for replica in member.replicas]
        return [self.submit(member.learner, f) for f in folds or member.get_folds(self._split)]
