// Package bench measures holdfast beside other libraries. It is a module of its
// own so that they stay out of holdfast's dependencies.
//
// docs/performance.md has the commands, the method and the results.
package bench
