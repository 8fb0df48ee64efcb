// Package integration holds the tests that need tools, such as a browser's driver or
// OpenTelemetry's SDK. It is a module of its own so that those tools stay out of
// users' modules.
package integration
