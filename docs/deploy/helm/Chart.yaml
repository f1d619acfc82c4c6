apiVersion: v2
name: paddock
description: A Paddock hub, and a controller that starts one pool's workers as Pods
version: 0.1.0
appVersion: 0.1.0
