package activities

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
)

// The types of the errors that activities return to Temporal.
const (
	verdictType = "Verdict"
	refusedType = "RefusedByCluster"
	passingType = "MayPass"
)

// retryError overrides the activity's retry policy.
type retryError struct {
	cause error
	after time.Duration
	never bool
}

func (e *retryError) Error() string { return e.cause.Error() }

// Classify marks an error as one to retry or not. It keeps nil.
func Classify(err error) error {
	retry, _ := errors.AsType[*retryError](err)
	switch found := VerdictOf(err); {
	case err == nil:
		return nil
	case found != nil: // benign keeps a bad release out of the worker's error logs and metrics
		return temporal.NewApplicationErrorWithOptions(found.Reason, verdictType, temporal.ApplicationErrorOptions{
			NonRetryable: true, Details: []any{found}, Category: temporal.ApplicationErrorCategoryBenign,
		})
	case retry != nil:
		options := temporal.ApplicationErrorOptions{NextRetryDelay: retry.after, NonRetryable: retry.never}
		return temporal.NewApplicationErrorWithOptions(err.Error(), passingType, options)
	case kube.Permanent(err):
		return temporal.NewNonRetryableApplicationError(err.Error(), refusedType, nil)
	default:
		return temporal.NewApplicationError(err.Error(), passingType)
	}
}

// VerdictOf returns the verdict that an error carries, in a workflow or out of an activity, or nil.
func VerdictOf(err error) *verdict.Verdict {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok || failure.Type() != verdictType {
		return verdict.In(err)
	}
	var found *verdict.Verdict
	if err := failure.Details(&found); err != nil {
		return nil
	}
	return found
}

// Message is an activity's error without Temporal's wrapping.
func Message(err error) string {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return failure.Message()
	}
	if temporal.IsTimeoutError(err) {
		return "the call timed out"
	}
	return err.Error()
}

// CouldNot is an activity's error as a sentence. An activity's own errors begin with the action that failed; Temporal's do not.
func CouldNot(err error) string {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if ok && (failure.Type() == passingType || failure.Type() == refusedType) && !temporal.IsTimeoutError(err) {
		return "Serin could not " + failure.Message()
	}
	if call, ok := errors.AsType[*temporal.ActivityError](err); ok && temporal.IsTimeoutError(err) {
		return "the activity " + call.ActivityType().GetName() + " timed out"
	}
	return Message(err)
}
