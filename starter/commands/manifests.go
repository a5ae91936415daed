package commands

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/delivery"
	"github.com/serin-rollouts/serin/starter/internal/drift"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

// prepare compares the rollouts of one input with the cluster, and lists in each request what is left to the team's tool.
func prepare(ctx context.Context, s *session.Session, all []*input.Rollout, modes delivery.Modes) ([]*delivery.Parcel, error) {
	if len(all[0].All) == 0 {
		return nil, nil
	}
	client := s.Reader()
	parcels, err := delivery.Prepare(ctx, client, all, modes)
	if err != nil {
		return nil, err
	}
	var released []string
	var others []input.Other
	for _, other := range all[0].Others {
		for _, given := range all[1:] {
			isIt := func(theirs input.Other) bool { return theirs.Object == other.Object && theirs.Released }
			other.Released = other.Released || slices.ContainsFunc(given.Others, isIt)
		}
		if !slices.ContainsFunc(parcels, func(parcel *delivery.Parcel) bool { return parcel.Takes(other.Object) }) {
			others = append(others, other)
		}
	}
	for _, given := range all {
		released = append(released, given.Request.Deployment)
	}
	left := drift.Find(ctx, client, all[0].Request.Namespace, released, others)
	for _, given := range all {
		for _, secret := range given.Request.Origin.NotApplied {
			if !slices.ContainsFunc(left, func(other spec.Unapplied) bool { return other.Object == secret.Object }) {
				left = append(left, secret)
			}
		}
	}
	for _, given := range all {
		given.Request.Origin.NotApplied = left
	}
	return parcels, nil
}

// runAll is `serin rollout --all`: a Release of one wave, so no Deployment is promoted until every canary has passed.
func runAll(ctx context.Context, a app, s *session.Session, documents input.Documents, what *requestFlags, how runFlags) error {
	all, err := readAll(ctx, a, s, documents, what)
	if err != nil {
		return err
	}
	var request protocol.ReleaseRequest
	request.Name, request.Waves = all[0].Request.Namespace+"."+all[0].Request.Deployment, make([]spec.Wave, 1)
	a.out.subject.Release, a.out.subject.Deployment = request.Name, protocol.ReleaseID(request.Name)
	parcels, err := prepare(ctx, s, all, what.modes)
	if err != nil {
		return err
	}
	for _, given := range all {
		own := given.Request
		target := spec.WaveTarget{Namespace: own.Namespace, Deployment: own.Deployment, Rollout: own.Rollout, Force: &own.Force}
		if err := s.ResolveTarget(a.clients.kubernetes, &target); err != nil {
			return err
		}
		for _, sibling := range all {
			own.Origin.Siblings = append(own.Origin.Siblings, sibling.Request.Deployment)
		}
		request.Waves[0].Targets, request.Origins = append(request.Waves[0].Targets, target), append(request.Origins, own.Origin)
	}
	if err := refuse(request.Problems()...); err != nil {
		return err
	}
	return startRelease(ctx, a, s, request, how, parcels)
}

// readAll leaves a Deployment that is not in the cluster to the team's tool, as there is nothing to compare its canary with.
func readAll(
	ctx context.Context, a app, s *session.Session, documents input.Documents, what *requestFlags,
) (all []*input.Rollout, _ error) {
	client := s.Reader()
	for _, name := range documents.Deployments() {
		given, err := documents.SettingsFor(name).Rollout(name, a.clients.namespaceFlag())
		if err != nil {
			return nil, err
		}
		request := &given.Request
		request.Namespace = cmp.Or(request.Namespace, s.Namespace)
		if err := cmp.Or(what.apply(given), s.ResolvePaths(request.Rollout)); err != nil {
			return nil, err
		}
		if len(all) > 0 && request.Namespace != all[0].Request.Namespace {
			return nil, invalid("--all is for one namespace, and %s is in %s: release that one by itself", name, request.Namespace)
		}
		if client != nil {
			if _, err := client.AppsV1().Deployments(request.Namespace).Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
				continue
			}
		}
		all = append(all, given)
	}
	if len(all) == 0 {
		return nil, verdict.Refusal(spec.CauseNotFound, "none of these Deployments is in the cluster: check --namespace and --context, "+
			"and install a first version with your own tool")
	}
	return all, nil
}

// unchangedIn names the Deployments of a plan whose pods stay as they are.
func unchangedIn(plan spec.Status) (names []string) {
	if plan.Outcome == spec.Unchanged {
		names = append(names, plan.Deployment)
	}
	for _, target := range plan.Targets {
		if target.Outcome == spec.Unchanged {
			names = append(names, target.Deployment)
		}
	}
	return names
}
