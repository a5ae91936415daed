// Package resourcemetrics stands in for metrics-server: it serves the pods of metrics.k8s.io.
package resourcemetrics

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

var groupVersion = metricsv1beta1.SchemeGroupVersion.String()

// Source reports on the pods of a namespace, or of all if it is empty.
type Source func(namespace string) []metricsv1beta1.PodMetrics

// API checks no permissions: only the API server can reach it, and has done so.
func API(source Source) http.Handler {
	root := "GET /apis/" + groupVersion
	mux := http.NewServeMux()
	mux.HandleFunc(root, discover)
	mux.HandleFunc(root+"/pods", source.list)
	mux.HandleFunc(root+"/namespaces/{namespace}/pods", source.list)
	mux.HandleFunc(root+"/namespaces/{namespace}/pods/{name}", source.get)
	return mux
}

// discover offers neither delete nor watch, so the namespace controller and the garbage collector pass it by.
func discover(w http.ResponseWriter, _ *http.Request) {
	respond(w, http.StatusOK, &metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: groupVersion,
		APIResources: []metav1.APIResource{{Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: metav1.Verbs{"get", "list"}}},
	})
}

func (s Source) list(w http.ResponseWriter, r *http.Request) {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil {
		respondWithError(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	list := &metricsv1beta1.PodMetricsList{
		TypeMeta: metav1.TypeMeta{APIVersion: groupVersion, Kind: "PodMetricsList"},
		Items:    []metricsv1beta1.PodMetrics{},
	}
	for _, pod := range s(r.PathValue("namespace")) {
		if selector.Matches(labels.Set(pod.Labels)) {
			list.Items = append(list.Items, pod)
		}
	}
	slices.SortFunc(list.Items, func(a, b metricsv1beta1.PodMetrics) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	respond(w, http.StatusOK, list)
}

func (s Source) get(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	for _, pod := range s(r.PathValue("namespace")) {
		if pod.Name == name {
			pod.TypeMeta = metav1.TypeMeta{APIVersion: groupVersion, Kind: "PodMetrics"}
			respond(w, http.StatusOK, &pod)
			return
		}
	}
	respondWithError(w, apierrors.NewNotFound(metricsv1beta1.Resource("pods"), name))
}

func respondWithError(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	respond(w, int(status.Code), &status)
}

func respond(w http.ResponseWriter, code int, body runtime.Object) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the reader has left
}
