<Annotations MicronsPerPixel="1.000000">
	<Annotation Id="1" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes>
			<Attribute Name="Description" Id="0" Value="histobridge: predicted"/>
		</Attributes>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
				<AttributeHeader Id="2" Name="histobridge" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="18.23" Y="61.34" Z="0"/>
					<Vertex X="18" Y="65.87" Z="0"/>
					<Vertex X="19.28" Y="69.68" Z="0"/>
					<Vertex X="23.69" Y="74.33" Z="0"/>
					<Vertex X="27.12" Y="75.99" Z="0"/>
					<Vertex X="31.88" Y="75.99" Z="0"/>
					<Vertex X="36.29" Y="74.33" Z="0"/>
					<Vertex X="40.33" Y="70.29" Z="0"/>
					<Vertex X="41.99" Y="65.88" Z="0"/>
					<Vertex X="41.99" Y="62.12" Z="0"/>
					<Vertex X="40.33" Y="57.71" Z="0"/>
					<Vertex X="36.29" Y="53.67" Z="0"/>
					<Vertex X="31.88" Y="52.01" Z="0"/>
					<Vertex X="27.12" Y="52.01" Z="0"/>
					<Vertex X="24.28" Y="53.25" Z="0"/>
					<Vertex X="19.67" Y="57.7" Z="0"/>
					<Vertex X="18.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="60.23" Y="61.34" Z="0"/>
					<Vertex X="60" Y="65.87" Z="0"/>
					<Vertex X="61.28" Y="69.68" Z="0"/>
					<Vertex X="65.69" Y="74.33" Z="0"/>
					<Vertex X="69.12" Y="75.99" Z="0"/>
					<Vertex X="73.88" Y="75.99" Z="0"/>
					<Vertex X="78.29" Y="74.33" Z="0"/>
					<Vertex X="82.33" Y="70.29" Z="0"/>
					<Vertex X="83.99" Y="65.88" Z="0"/>
					<Vertex X="83.99" Y="62.12" Z="0"/>
					<Vertex X="82.33" Y="57.71" Z="0"/>
					<Vertex X="78.29" Y="53.67" Z="0"/>
					<Vertex X="73.88" Y="52.01" Z="0"/>
					<Vertex X="69.12" Y="52.01" Z="0"/>
					<Vertex X="66.28" Y="53.25" Z="0"/>
					<Vertex X="61.67" Y="57.7" Z="0"/>
					<Vertex X="60.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="102.23" Y="61.34" Z="0"/>
					<Vertex X="102" Y="65.87" Z="0"/>
					<Vertex X="103.28" Y="69.68" Z="0"/>
					<Vertex X="107.69" Y="74.33" Z="0"/>
					<Vertex X="111.12" Y="75.99" Z="0"/>
					<Vertex X="115.88" Y="75.99" Z="0"/>
					<Vertex X="120.29" Y="74.33" Z="0"/>
					<Vertex X="124.33" Y="70.29" Z="0"/>
					<Vertex X="125.99" Y="65.88" Z="0"/>
					<Vertex X="125.99" Y="62.12" Z="0"/>
					<Vertex X="124.33" Y="57.71" Z="0"/>
					<Vertex X="120.29" Y="53.67" Z="0"/>
					<Vertex X="115.88" Y="52.01" Z="0"/>
					<Vertex X="111.12" Y="52.01" Z="0"/>
					<Vertex X="108.28" Y="53.25" Z="0"/>
					<Vertex X="103.67" Y="57.7" Z="0"/>
					<Vertex X="102.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="144.23" Y="61.34" Z="0"/>
					<Vertex X="144" Y="65.87" Z="0"/>
					<Vertex X="145.28" Y="69.68" Z="0"/>
					<Vertex X="149.69" Y="74.33" Z="0"/>
					<Vertex X="153.12" Y="75.99" Z="0"/>
					<Vertex X="157.88" Y="75.99" Z="0"/>
					<Vertex X="162.29" Y="74.33" Z="0"/>
					<Vertex X="166.33" Y="70.29" Z="0"/>
					<Vertex X="167.99" Y="65.88" Z="0"/>
					<Vertex X="167.99" Y="62.12" Z="0"/>
					<Vertex X="166.33" Y="57.71" Z="0"/>
					<Vertex X="162.29" Y="53.67" Z="0"/>
					<Vertex X="157.88" Y="52.01" Z="0"/>
					<Vertex X="153.12" Y="52.01" Z="0"/>
					<Vertex X="150.28" Y="53.25" Z="0"/>
					<Vertex X="145.67" Y="57.7" Z="0"/>
					<Vertex X="144.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="186.23" Y="61.34" Z="0"/>
					<Vertex X="186" Y="65.87" Z="0"/>
					<Vertex X="187.28" Y="69.68" Z="0"/>
					<Vertex X="191.69" Y="74.33" Z="0"/>
					<Vertex X="195.12" Y="75.99" Z="0"/>
					<Vertex X="199.88" Y="75.99" Z="0"/>
					<Vertex X="204.29" Y="74.33" Z="0"/>
					<Vertex X="208.33" Y="70.29" Z="0"/>
					<Vertex X="209.99" Y="65.88" Z="0"/>
					<Vertex X="209.99" Y="62.12" Z="0"/>
					<Vertex X="208.33" Y="57.71" Z="0"/>
					<Vertex X="204.29" Y="53.67" Z="0"/>
					<Vertex X="199.88" Y="52.01" Z="0"/>
					<Vertex X="195.12" Y="52.01" Z="0"/>
					<Vertex X="192.28" Y="53.25" Z="0"/>
					<Vertex X="187.67" Y="57.7" Z="0"/>
					<Vertex X="186.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="228.23" Y="61.34" Z="0"/>
					<Vertex X="228" Y="65.87" Z="0"/>
					<Vertex X="229.28" Y="69.68" Z="0"/>
					<Vertex X="233.69" Y="74.33" Z="0"/>
					<Vertex X="237.12" Y="75.99" Z="0"/>
					<Vertex X="241.88" Y="75.99" Z="0"/>
					<Vertex X="246.29" Y="74.33" Z="0"/>
					<Vertex X="250.33" Y="70.29" Z="0"/>
					<Vertex X="251.99" Y="65.88" Z="0"/>
					<Vertex X="251.99" Y="62.12" Z="0"/>
					<Vertex X="250.33" Y="57.71" Z="0"/>
					<Vertex X="246.29" Y="53.67" Z="0"/>
					<Vertex X="241.88" Y="52.01" Z="0"/>
					<Vertex X="237.12" Y="52.01" Z="0"/>
					<Vertex X="234.28" Y="53.25" Z="0"/>
					<Vertex X="229.67" Y="57.7" Z="0"/>
					<Vertex X="228.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="270.23" Y="61.34" Z="0"/>
					<Vertex X="270" Y="65.87" Z="0"/>
					<Vertex X="271.28" Y="69.68" Z="0"/>
					<Vertex X="275.69" Y="74.33" Z="0"/>
					<Vertex X="279.12" Y="75.99" Z="0"/>
					<Vertex X="283.88" Y="75.99" Z="0"/>
					<Vertex X="288.29" Y="74.33" Z="0"/>
					<Vertex X="292.33" Y="70.29" Z="0"/>
					<Vertex X="293.99" Y="65.88" Z="0"/>
					<Vertex X="293.99" Y="62.12" Z="0"/>
					<Vertex X="292.33" Y="57.71" Z="0"/>
					<Vertex X="288.29" Y="53.67" Z="0"/>
					<Vertex X="283.88" Y="52.01" Z="0"/>
					<Vertex X="279.12" Y="52.01" Z="0"/>
					<Vertex X="276.28" Y="53.25" Z="0"/>
					<Vertex X="271.67" Y="57.7" Z="0"/>
					<Vertex X="270.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="312.23" Y="61.34" Z="0"/>
					<Vertex X="312" Y="65.87" Z="0"/>
					<Vertex X="313.28" Y="69.68" Z="0"/>
					<Vertex X="317.69" Y="74.33" Z="0"/>
					<Vertex X="321.12" Y="75.99" Z="0"/>
					<Vertex X="325.88" Y="75.99" Z="0"/>
					<Vertex X="330.29" Y="74.33" Z="0"/>
					<Vertex X="334.33" Y="70.29" Z="0"/>
					<Vertex X="335.99" Y="65.88" Z="0"/>
					<Vertex X="335.99" Y="62.12" Z="0"/>
					<Vertex X="334.33" Y="57.71" Z="0"/>
					<Vertex X="330.29" Y="53.67" Z="0"/>
					<Vertex X="325.88" Y="52.01" Z="0"/>
					<Vertex X="321.12" Y="52.01" Z="0"/>
					<Vertex X="318.28" Y="53.25" Z="0"/>
					<Vertex X="313.67" Y="57.7" Z="0"/>
					<Vertex X="312.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.8" Area="449.8" LengthMicrons="75.8" AreaMicrons="449.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="354.23" Y="61.34" Z="0"/>
					<Vertex X="354" Y="65.87" Z="0"/>
					<Vertex X="355.28" Y="69.68" Z="0"/>
					<Vertex X="359.69" Y="74.33" Z="0"/>
					<Vertex X="363.12" Y="75.99" Z="0"/>
					<Vertex X="367.88" Y="75.99" Z="0"/>
					<Vertex X="372.29" Y="74.33" Z="0"/>
					<Vertex X="376.33" Y="70.29" Z="0"/>
					<Vertex X="377.99" Y="65.88" Z="0"/>
					<Vertex X="377.99" Y="62.12" Z="0"/>
					<Vertex X="376.33" Y="57.71" Z="0"/>
					<Vertex X="372.29" Y="53.67" Z="0"/>
					<Vertex X="367.88" Y="52.01" Z="0"/>
					<Vertex X="363.12" Y="52.01" Z="0"/>
					<Vertex X="360.28" Y="53.25" Z="0"/>
					<Vertex X="355.67" Y="57.7" Z="0"/>
					<Vertex X="354.23" Y="61.34" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
</Annotations>
