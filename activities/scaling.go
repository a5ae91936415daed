package activities

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/scaling"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

func (a *Activities) PlanHPA(ctx context.Context, connection string, settings spec.HPASettings) (scaling.WrittenHPA, error) {
	return fetch(a.client(connection), func(c *kube.Client) (scaling.WrittenHPA, error) { return scaling.PlanHPA(ctx, c, settings) })
}

func (a *Activities) WriteHPA(
	ctx context.Context, connection string, settings spec.HPASettings, planned scaling.WrittenHPA,
) (scaling.WrittenHPA, error) {
	return fetch(a.client(connection), func(c *kube.Client) (scaling.WrittenHPA, error) { return scaling.WriteHPA(ctx, c, settings, planned) })
}

func (a *Activities) FindHPAs(ctx context.Context, connection string, request protocol.DeleteHPARequest) ([]scaling.HPAToDelete, error) {
	return fetch(a.client(connection), func(c *kube.Client) ([]scaling.HPAToDelete, error) { return scaling.FindHPAs(ctx, c, request) })
}

func (a *Activities) RemoveHPA(ctx context.Context, connection string, hpa spec.Object, uid types.UID) (bool, error) {
	return fetch(a.client(connection), func(c *kube.Client) (bool, error) { return scaling.RemoveHPA(ctx, c, hpa, uid) })
}

func (a *Activities) AwaitRange(ctx context.Context, connection string, hpa spec.Object, deadline time.Time) (scaling.RangeResult, error) {
	return fetch(a.client(connection), func(c *kube.Client) (scaling.RangeResult, error) { return scaling.AwaitRange(ctx, c, hpa, deadline) })
}

func (a *Activities) Resize(ctx context.Context, r scaling.Target, move scaling.Move) (scaling.Moved, error) {
	return fetch(a.client(r.Connection), func(c *kube.Client) (scaling.Moved, error) { return scaling.Resize(ctx, c, r, move) })
}

func (a *Activities) ShowWorkload(ctx context.Context, r scaling.Target, size *int32) (json.RawMessage, error) {
	return fetch(a.client(r.Connection), func(c *kube.Client) (json.RawMessage, error) { return scaling.ShowWorkload(ctx, c, r, size) })
}

func (a *Activities) FindWorkloads(ctx context.Context, connection string, target spec.Workload) ([]workload.Ref, error) {
	return fetch(a.client(connection), func(c *kube.Client) ([]workload.Ref, error) { return scaling.FindWorkloads(ctx, c, target) })
}

func (a *Activities) PlanResize(
	ctx context.Context, connection string, ref workload.Ref, request protocol.ScaleRequest,
) (scaling.PlannedResize, error) {
	return fetch(a.client(connection), func(c *kube.Client) (scaling.PlannedResize, error) {
		return scaling.PlanResize(ctx, a.access(c, connection, template.Pair{}), connection, ref, request)
	})
}

func (a *Activities) AwaitSize(
	ctx context.Context, r scaling.Target, size int32, timeout spec.Duration, deadline time.Time,
) (*verdict.Verdict, error) {
	return fetch(a.client(r.Connection), func(c *kube.Client) (*verdict.Verdict, error) {
		return scaling.AwaitSize(ctx, c, r, size, timeout, deadline)
	})
}

func (a *Activities) Baseline(ctx context.Context, r scaling.Target, plan checks.Plan) (scaling.Before, error) {
	return fetch(a.client(r.Connection), func(c *kube.Client) (scaling.Before, error) {
		return scaling.Baseline(ctx, a.access(c, r.Connection, template.Pair{}), r, plan)
	})
}

func (a *Activities) HoldSize(
	ctx context.Context, r scaling.Target, step scaling.SizeStep, plan checks.Plan, state checks.State,
) (checks.State, error) {
	return fetch(a.client(r.Connection), func(c *kube.Client) (checks.State, error) {
		return scaling.HoldSize(ctx, a.access(c, r.Connection, template.Pair{}), r, step, plan, state)
	})
}
