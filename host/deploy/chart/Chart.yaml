apiVersion: v2
name: sakeeper
description: Gives every namespace the ServiceAccounts that a WebAssembly policy asks for
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
