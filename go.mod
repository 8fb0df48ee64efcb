module github.com/holdfast/holdfast

go 1.26.0

// These are the oldest versions that work, so that installing holdfast upgrades little.
// The other modules of the workspace select newer ones, and CI tests both.
require (
	github.com/hashicorp/go-retryablehttp v0.7.7 // older ones retry a request with an invalid header
	github.com/jarcoal/httpmock v1.2.0
	github.com/redis/go-redis/v9 v9.7.3 // older ones can mix up replies after a timeout (CVE-2025-29923)
	github.com/sony/gobreaker/v2 v2.4.0 // for IsExcluded
	go.opentelemetry.io/otel v1.45.0
	go.opentelemetry.io/otel/metric v1.45.0
	go.opentelemetry.io/otel/trace v1.45.0
	go.yaml.in/yaml/v4 v4.0.0
	golang.org/x/time v0.10.0 // older ones overflow at a very low rate
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
	github.com/go-logr/logr v1.4.4 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	go.opentelemetry.io/auto/sdk v1.2.1 // indirect
	golang.org/x/sys v0.47.0 // indirect
)
