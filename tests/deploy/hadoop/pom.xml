<!-- The jars of Hadoop's mini cluster, a real HDFS and YARN in one process. `make hadoop-test` fetches them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>pu_spark</groupId>
  <artifactId>mini-cluster</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-minicluster</artifactId>
      <version>3.4.2</version>
    </dependency>
  </dependencies>
</project>
