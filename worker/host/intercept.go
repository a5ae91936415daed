package host

import (
	"context"
	"errors"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/seal"
	"github.com/serin-rollouts/serin/internal/template"
)

// workerInterceptor tells Temporal which errors to retry, and stops a reset run.
type workerInterceptor struct {
	interceptor.WorkerInterceptorBase
}

// InterceptActivity wraps each activity.
func (*workerInterceptor) InterceptActivity(_ context.Context,
	next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &classifier{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type classifier struct {
	interceptor.ActivityInboundInterceptorBase
}

func (c *classifier) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if err := refuseIfReset(ctx); err != nil {
		return nil, activities.Classify(err)
	}
	result, err := c.Next.ExecuteActivity(ctx, in)
	if err == nil || ctx.Err() != nil && (errors.Is(err, context.Canceled) || temporal.IsCanceledError(err)) {
		return result, err
	}
	return nil, activities.Classify(redactedError{err, in.Args})
}

// redactedError hides the values that the cluster may quote, since Temporal stores a failure's message with no codec.
type redactedError struct {
	cause     error
	arguments []any
}

func (e redactedError) Error() string {
	return template.RedactValues(e.cause.Error(), seal.Values(e.arguments))
}

func (e redactedError) Unwrap() error { return e.cause }
