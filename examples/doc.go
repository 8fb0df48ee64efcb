// Package examples holds runnable programs that use holdfast with the real vendor SDKs.
package examples
