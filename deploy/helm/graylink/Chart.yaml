apiVersion: v2
name: graylink
description: Names the slow or lossy link in an RDMA fabric
version: 0.1.0
appVersion: 0.1.0
