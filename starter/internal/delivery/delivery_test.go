package delivery

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/starter/internal/input"
)

func read(t *testing.T, manifests string) *input.Rollout {
	documents, err := input.Read([]string{"-"}, strings.NewReader(manifests))
	require.NoError(t, err)
	given, err := documents.Rollout("", "prod")
	require.NoError(t, err)
	require.Empty(t, given.ChooseHooks(input.RunHooks))
	return given
}

func chart(pod string, others ...string) string {
	deployment := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop},
  spec: {template: {metadata: {labels: {app: shop}}, spec: {` + pod + `}}}}`
	return strings.Join(append(others, deployment), "\n---\n")
}

const v2 = "containers: [{name: shop, image: v2}]"

func TestOnlyWhatThePodNeedsIsCreated(t *testing.T) {
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	given := read(t, chart(v2+", serviceAccountName: shop, volumes: [{name: v, persistentVolumeClaim: {claimName: files}}]",
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files}}`,
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: other}}`,
		`{`+rbac+`, kind: RoleBinding, metadata: {name: own}, roleRef: {kind: Role, name: reader},
			subjects: [{kind: ServiceAccount, name: shop}]}`,
		`{`+rbac+`, kind: RoleBinding, metadata: {name: far}, roleRef: {kind: Role, name: writer},
  subjects: [{kind: ServiceAccount, name: shop, namespace: staging}]}`,
		`{`+rbac+`, kind: ClusterRoleBinding, metadata: {name: wide}, subjects: [{kind: ServiceAccount, name: shop, namespace: prod}]}`,
		`{`+rbac+`, kind: Role, metadata: {name: reader}}`,
		`{`+rbac+`, kind: Role, metadata: {name: writer}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop, namespace: staging}}`,
	))

	needed := neededBy(given.Request.Template.Spec, "prod", (&Parcel{given: given}).candidates(given.Others))

	assert.Equal(t, "[ServiceAccount shop Role reader RoleBinding own PersistentVolumeClaim files]", fmt.Sprint(needed))
}

func TestHookKeepsItsJobsNameOnlyForTheSameRelease(t *testing.T) {
	nameOf := func(pod, job, sql, password string) string {
		const hook = "annotations: {helm.sh/hook: pre-upgrade}"
		given := read(t, chart(pod,
			`{apiVersion: batch/v1, kind: Job, metadata: {name: `+job+`, `+hook+`}, spec: {template: {spec: {containers: [{image: migrate}]}}}}`,
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: sql, `+hook+`}, data: {up: `+sql+`}}`,
			`{apiVersion: v1, kind: Secret, metadata: {name: db, `+hook+`}, stringData: {password: `+password+`}}`))
		require.Empty(t, addHookJobs([]*input.Rollout{given}))
		require.Len(t, given.Request.Origin.Hooks.Jobs, 1)
		return given.Request.Origin.Hooks.Jobs[0].Job.Name
	}
	first := nameOf(v2, "migrate-abc", "create", "one")

	assert.Equal(t, first, nameOf(v2, "migrate-xyz", "create", "two"), "a chart may render a random name and password")
	assert.NotEqual(t, first, nameOf(v2, "migrate-abc", "alter", "one"))
	assert.NotEqual(t, first, nameOf("containers: [{name: shop, image: v3}]", "migrate-abc", "create", "one"))
}

func TestHookOfAnotherKindIsRefused(t *testing.T) {
	given := read(t, chart(v2, `{apiVersion: v1, kind: Service, metadata: {name: db, annotations: {helm.sh/hook: pre-upgrade}}}`))

	problems, err := (&Parcel{given: given}).findHookObjects(t.Context())

	require.NoError(t, err)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0], "cannot run the hook Service db")
}

func TestOnlyAHostIsPointedAtTheCanary(t *testing.T) {
	for written, pointed := range map[string]string{
		"shop:80":                             "HOST:80",
		"curl -f http://shop/cart && ok":      "curl -f http://HOST/cart && ok",
		"--url=https://shop.prod.svc:8443/a":  "--url=https://HOST:8443/a",
		"nc -z shop.prod.svc.cluster.local 1": "nc -z HOST 1",
		"shop":                                "",
		"psql -d shop":                        "",
		"shop-db:5432":                        "",
		"http://shop.example.com":             "",
		"http://shop.staging:80":              "",
		"registry/shop:2":                     "",
	} {
		pod := corev1.PodSpec{Containers: []corev1.Container{{Args: []string{written}}}}

		assert.Equal(t, pointed != "", pointAtCanary(&pod, "shop", "prod"), written)
		assert.Equal(t, cmp.Or(strings.ReplaceAll(pointed, "HOST", "$(SERIN_CANARY_HOST)"), written), pod.Containers[0].Args[0])
	}
}

func TestTestHookIsACheckOnlyIfItCallsTheService(t *testing.T) {
	test := func(name, args string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `, annotations: {helm.sh/hook: test}},
  spec: {containers: [{name: wget, image: busybox, args: ["` + args + `"]}]}}`
	}
	p := &Parcel{given: read(t, chart(v2, `{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}}}`,
		test("connection", "shop:80"), test("database", "db:5432")))}

	p.addTestChecks()

	checks := p.given.Request.Checks
	require.Len(t, checks, 1)
	assert.Equal(t, []string{"$(SERIN_CANARY_HOST):80"}, checks[0].Job.Pod.Containers[0].Args)
	assert.Empty(t, p.given.Request.WithDefaults().Problems())
	assert.Empty(t, p.given.Request.Origin.Warnings)
}
