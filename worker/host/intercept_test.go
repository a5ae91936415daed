package host

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/serin-rollouts/serin/spec"
)

func TestFailureQuotesNoValueOfItsArguments(t *testing.T) {
	write := func(context.Context, spec.Rollout) error {
		return apierrors.NewBadRequest(`the webhook denies DB="hunter2-env" and the line "password = hunter2-config" in shop:v2`)
	}
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{&workerInterceptor{}}})
	env.RegisterActivity(write)

	_, err := env.ExecuteActivity(write, spec.Rollout{
		Image: "shop:v2", Env: map[string]string{"DB": "hunter2-env"},
		ConfigMaps: []spec.ConfigMap{{Name: "settings", Data: map[string]string{"app.ini": "[db]\npassword = hunter2-config"}}},
	})

	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	require.True(t, ok, err)
	assert.NotContains(t, err.Error(), "hunter2")
	assert.Contains(t, failure.Message(), "shop:v2")
	assert.True(t, failure.NonRetryable())
}
